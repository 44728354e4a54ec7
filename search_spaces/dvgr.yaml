# DVGR.
lr: {low: 5e-5, high: 3e-3, log: true}
kl_weight: {low: 1e-4, high: 1, log: true}
replay_per_class: {low: 10, high: 200, log: true}
