# CZSL-CV.
lr: {low: 1e-4, high: 1e-2, log: true}
kl_weight: {low: 1e-4, high: 1, log: true}
memory: {choices: [reservoir, ring, mean-of-features]}
memory_per_class: {low: 1, high: 50, log: true}
distillation: {low: 0.01, high: 10, log: true}
