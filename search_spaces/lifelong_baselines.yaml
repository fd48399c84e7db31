# Which teacher forgets least? The lifelong paper's five methods, beside fine-tuning and training on all domains at once.
method: choice(lkd, lgm, lts, be_stu, limix_stu, finetuned_vae, pooled_vae)
sampler: grid
