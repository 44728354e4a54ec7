# ESZSL's two ridges.
alpha: {low: 1e-3, high: 1e3, log: true}
lambda_a: {low: 1e-3, high: 1e3, log: true}
