# When should the teacher grow a new expert? Every distinct outcome of the threshold is tried once.
method: lkd
lifelong:
  threshold: auto
  similarity: choice(elbo, cosine)
  eta: choice(0.001, 0.1)
sampler: grid
