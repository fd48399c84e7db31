# Does a teacher help? The paper's methods, beside a fixed random sensor and no sensor at all.
method: choice(mclwp, mcl, mclwop, random_sensing, uncompressed)
sampler: grid
pruner: none
