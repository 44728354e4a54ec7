# ICGZSL's five hyperparameters, and the fields that move its score more than they do.
lambda_c: {low: 0.01, high: 30, log: true}
lambda_i: {low: 0.01, high: 30, log: true}
R: {low: 0, high: 10}
gamma: {low: 0.3, high: 1}
buffer_size: {low: 100, high: 10000, log: true}

lr_d: {low: 1e-4, high: 1e-2, log: true}
lr_g: {low: 1e-4, high: 1e-2, log: true}
temperature: {low: 5, high: 50, log: true}
lambda_rd: {low: 0.3, high: 100, log: true}
batch_size: {low: 32, high: 256, log: true}
epochs: {low: 3, high: 50, log: true}
walk_scale: {low: 1, high: 30, log: true}
hallucination: {choices: [interpolation, dictionary]}
seen_offset: {choices: [0, past]}  # past calibrates on validation images; the papers do not calibrate
