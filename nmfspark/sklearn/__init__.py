"""The methods as scikit-learn transformers, and `load_estimator`. None of it needs a JVM."""
