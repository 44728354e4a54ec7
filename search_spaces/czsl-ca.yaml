# CZSL-CA. The ratio of unseen to seen latents is its calibration.
lr: {low: 5e-5, high: 3e-3, log: true}
beta: {low: 0.02, high: 2, log: true}
gamma: {low: 0.3, high: 10, log: true}
delta: {low: 0.1, high: 30, log: true}
samples_per_unseen: {low: 100, high: 1600, log: true}
memory: {choices: [reservoir, ring, mean-of-features]}
memory_per_class: {low: 1, high: 50, log: true}
distillation: {low: 0.01, high: 10, log: true}
