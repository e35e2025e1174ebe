# Which method, and which k: spark-submit jobs/evaluate.py --config conf/evaluate.yaml
# Any flag can be a key in this file. Flags on the command line override it.
input: warehouse.customer_activity
where: is_active
id: customer_id
label: churned # classes, or a number
group: household # a household's rows are never on both sides of a split
exclude: ["*_at", "internal_*"]
categorical: [plan, country]
methods: [n2mfn2, ig-mdsr-rnmf, nmf, pca]
k: [5, 10, 20]
scale: auto # a list, such as [auto, standard], compares them
options:
  supervision: [0, 1] # each neural method, without the label and with it
store: /data/nmfspark/churn
