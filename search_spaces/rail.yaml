# RAIL's kernel, and its weight beside zero-shot.
gamma: {low: 0.01, high: 10, log: true}
ridge: {low: 1e-5, high: 1, log: true}
beta: {low: 0.3, high: 1}
