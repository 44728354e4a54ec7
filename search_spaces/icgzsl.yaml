# ICGZSL's own five hyperparameters. docs/search-spaces.md explains the format.
lambda_c: {low: 0.01, high: 30, log: true}      # λ_c, the weight of the creativity loss
lambda_i: {low: 0.01, high: 30, log: true}      # λ_i, the weight of the walks
R: {low: 0, high: 10}                           # steps of the walk
gamma: {low: 0.3, high: 1}                      # γ, the decay of longer walks
buffer_size: {low: 100, high: 10000, log: true} # real features kept for replay
