# GP-LDA. Trials share the costly statistics as long as `power` is not searched.
shrink: {low: 0.05, high: 1}
width: {low: 0.03, high: 3, log: true}
ridge: {low: 0.001, high: 3, log: true}
attribute_power: {low: 0.25, high: 1.5}
