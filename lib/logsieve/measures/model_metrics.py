"""Which way each metric of a model is better."""

_HIGHER = "auc pr_auc group_auc accuracy precision recall tpr f1 precision_at_k map ndcg dcg"
_LOWER = "log_loss normalised_entropy error_rate fpr mae wmae mape rmse rmsle"
# +1 where more is better. Metrics that are not here, such as counts, are not compared.
DIRECTIONS = dict.fromkeys(_HIGHER.split(), 1) | dict.fromkeys(_LOWER.split(), -1)
DIRECTIONS |= {f"{name}_macro": 1 for name in ("precision", "recall", "f1", "auc", "pr_auc")}
