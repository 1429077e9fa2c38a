# Learns the digits 0 to 4. config.yaml goes on from here.
epochs: 10
data: {use: filter, source: {use: digits}, labels: [0, 1, 2, 3, 4]}
model: {use: mlp, hidden: [64, 32]}
