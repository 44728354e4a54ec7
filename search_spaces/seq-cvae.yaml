# Seq-CVAE: the space of CZSL-CV, without memory and distillation.
lr: {low: 1e-4, high: 1e-2, log: true}
kl_weight: {low: 1e-4, high: 1, log: true}
