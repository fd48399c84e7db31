# One sensor for all domains: capacity, λ, ρ, T and the expansion threshold together.
method: joint
measurement: 2%
lifelong:
  threshold: auto
teacher:
  capacity: choice(P, Pstar)
distil:
  weight: choice(0, 0.1, 0.3, 1, 3, 10)
self_label:
  confidence: choice(0.7, 0.8, 0.9)
  round_epochs: choice(5, 10)
  rounds: 2
candidates: 20
