# How much must the sensor measure? For the best shape under a cap, add 'measurement=at_most(12)'.
measurement: choice(1%, 2%, 5%, 10%)
sampler: grid
pruner: none
