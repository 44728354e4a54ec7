# A-CZSL.
lr: {low: 1e-4, high: 1e-2, log: true}
kl_weight: {low: 1e-4, high: 1, log: true}
replay_per_class: {low: 10, high: 200, log: true}
adversary: {low: 0.01, high: 2, log: true}
