# With a fifth of the labels, how should the teacher label the rest?
method: mclwp_s
labelled_fraction: 0.2
teacher:
  capacity: choice(P, Pstar)
distil:
  weight: choice(0, 0.1, 0.3, 1, 3, 10)
self_label:
  confidence: choice(0.7, 0.8, 0.9)
  round_epochs: choice(5, 10)
