# Which transfer matters? The eight rows of the paper's Table VI; the row with none is trained from both starts.
sensing:
  transfer: choice(false, true)
synthesis:
  transfer: choice(false, true)
distil:
  weight: choice(0, 1)
  untaught_start: choice(teacher, random)
sampler: grid
pruner: none
