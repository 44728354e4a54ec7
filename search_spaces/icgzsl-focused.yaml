# The fields that move ICGZSL's score the most, with calibration.
buffer_size: {low: 100, high: 10000, log: true}
lr_d: {low: 1e-4, high: 1e-2, log: true}
lr_g: {low: 1e-4, high: 1e-2, log: true}
temperature: {low: 5, high: 100, log: true}
lambda_rd: {low: 0.3, high: 100, log: true}  # the pull to the class means; its effect depends on the features' scale
batch_size: {low: 32, high: 256, log: true}
seen_offset: past
