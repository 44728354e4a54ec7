# The four fields that carry nearly all of ICGZSL's gain, calibrated.
buffer_size: {low: 100, high: 10000, log: true}
lr_d: {low: 1e-4, high: 1e-2, log: true}
lr_g: {low: 1e-4, high: 1e-2, log: true}
temperature: {low: 5, high: 100, log: true}
seen_offset: past
