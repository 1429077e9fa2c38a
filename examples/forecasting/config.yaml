# Forecasts each shop's sales for tomorrow from its last two weeks. The four configs train as one stack.
#   python examples/forecasting/make_sales.py
#   mlgym run --config examples/forecasting/config.yaml --out runs/forecasting
#   mlgym predict runs/forecasting --trust-code --input examples/forecasting/sales.csv
plugins: [forecaster.py]
epochs: 8
batch_size: 32
data:
  use: windows
  source: {use: table, path: sales.csv, target: sales, task: regression, group: shop, time: day}
  length: 14
model: {use: forecaster, width: 16}
optimizer: {use: adamw, lr: {sweep: [0.03, 0.01]}, weight_decay: {sweep: [0.01, 0.1]}}
metrics: [rmse, r2]
validation: {use: cv, folds: 3}     # in time order; the refit then learns from the newest days too
