# A monthly refit: spark-submit jobs/train.py --config conf/train.yaml --run-id 2027-01
# Any flag can be a key in this file. Flags on the command line override it.
input: warehouse.customer_activity
where: is_active
id: customer_id
label: churned
exclude: ["*_at", "internal_*"]
categorical: [plan, country]
k: 20
store: /data/nmfspark/churn
output: warehouse.customer_factors
