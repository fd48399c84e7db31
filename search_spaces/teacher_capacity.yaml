# Which teacher gives the best student, and how hard should the student listen to it?
teacher:
  capacity: choice(P, Pstar)
  width: choice(0.5, 1)
distil:
  weight: choice(0, 0.1, 0.3, 1, 3, 10)
