# Nightly scoring: spark-submit jobs/transform.py --config conf/transform.yaml
input: warehouse.customer_activity
where: is_active
store: /data/nmfspark/churn
output: warehouse.customer_factors
incremental: true
max_drift: 1.5 # stricter than the default, 3
