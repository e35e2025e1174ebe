# A monthly refit: spark-submit jobs/train.py --config conf/train.yaml --run-id 2027-01
# Every flag is a key here, and flags override this file.
input: warehouse.customer_activity
where: is_active
id: customer_id
label: churned
exclude: ["*_at", "internal_*"]
categorical: [plan, country]
k: 20
store: /data/nmfspark/churn
output: warehouse.customer_factors
