"""Declares each metric of a model and each measure of an ensemble's diversity.

The tables, the comparison with a baseline, nightly alerts, the terminal and the HTML page all read
these declarations. To add a metric, compute it in `jobs/evaluate/measures` and declare it here.
"""

from dataclasses import dataclass

HIGHER, LOWER, NEITHER = 1, -1, 0


@dataclass(frozen=True)
class Info:
    title: str
    # Which way is better or, for an ensemble, more diverse. NEITHER is not compared.
    better: int
    meaning: str
    # The heading in the terminal, if it differs from the title.
    short: str = ""
    # A night can alert once the metric is worse by this share of its usual value.
    alert: float = 0
    # Shown in percent.
    is_share: bool = False


# Summaries show these in this order, as far as there is room.
HEADLINES = {
    "ndcg": Info("NDCG", HIGHER, "DCG over that of the ideal order", alert=0.03),
    "map": Info("MAP", HIGHER, "Mean over the groups of average precision", alert=0.05),
    "precision_at_k": Info("precision", HIGHER, "Relevant items in the top K, over K", "P"),
    "auc": Info("AUC", HIGHER, "Chance that a positive outscores a negative", alert=0.02),
    "log_loss": Info("log loss", LOWER, "Mean of −ln p of the true class", alert=0.15),
    "group_auc": Info("group AUC", HIGHER, "Mean AUC within the groups", alert=0.02),
    "rmse": Info("RMSE", LOWER, "Root of the mean squared error", alert=0.15),
    "mae": Info("MAE", LOWER, "Mean absolute error", alert=0.15),
    "auc_macro": Info("macro AUC", HIGHER, "Mean of the classes’ AUC", alert=0.02),
    "pr_auc": Info("PR-AUC", HIGHER, "Step-wise average precision"),
    "normalised_entropy": Info(
        "normalised entropy", LOWER, "Log loss over that of the overall rate", "norm. ent.", 0.02
    ),
    "calibration": Info(
        "calibration", NEITHER, "Mean score over mean label; 1 is ideal", alert=0.15
    ),
    "accuracy": Info("accuracy", HIGHER, "Share of rows predicted right", alert=0.05),
    "f1": Info("F1", HIGHER, "Harmonic mean of precision and recall"),
    "f1_macro": Info("macro F1", HIGHER, "Mean of the classes’ F1"),
    "precision": Info("precision", HIGHER, "Share of predicted positives that are positive"),
    "recall": Info("recall", HIGHER, "Share of positives that are predicted positive"),
    "mape": Info("MAPE", LOWER, "Mean absolute error in percent of the label", "MAPE %"),
    "rmsle": Info("RMSLE", LOWER, "RMSE of ln(1 + value)"),
}
METRICS = HEADLINES | {
    "tpr": Info("TPR", HIGHER, "The same as recall"),
    "fpr": Info("FPR", LOWER, "Share of negatives that are predicted positive"),
    "error_rate": Info("error rate", LOWER, "Share of rows predicted wrong"),
    "auc_low": Info("AUC at least", NEITHER, "Bound from binned scores; no confidence interval"),
    "auc_high": Info("AUC at most", NEITHER, "Bound from binned scores; no confidence interval"),
    "pr_auc_macro": Info("macro PR-AUC", HIGHER, "Mean of the classes’ PR-AUC"),
    "precision_macro": Info("macro precision", HIGHER, "Mean of the classes’ precision"),
    "recall_macro": Info("macro recall", HIGHER, "Mean of the classes’ recall"),
    "precision_micro": Info("micro precision", NEITHER, "Precision of all classes pooled"),
    "recall_micro": Info("micro recall", NEITHER, "Recall of all classes pooled"),
    "f1_micro": Info("micro F1", NEITHER, "F1 of all classes pooled"),
    "wmae": Info("WMAE", LOWER, "Weighted absolute error over the number of rows"),
    "mape_excluded": Info("MAPE excluded", NEITHER, "Weight of the rows whose label is 0"),
    "dcg": Info("DCG", HIGHER, "Sum of gain over log2(place + 1)"),
    "groups": Info("groups", NEITHER, "Number of groups"),
    "group_auc_skipped": Info("group AUC skipped", NEITHER, "Groups that hold only one class"),
    "queries_without_relevant": Info(
        "queries without relevant", NEITHER, "Groups that hold no relevant item"
    ),
    "null_scores": Info("null scores", NEITHER, "Rows that this model did not score"),
}

# The next three sets measure a pair of models, and are columns of `diversity_pairs`.
VOTE_MEASURES = {
    "disagreement": Info(
        "disagreement", HIGHER, "Share of rows where they differ", "disagree", is_share=True
    ),
    "correlation": Info("vote r", LOWER, "Correlation of the votes"),
    "q": Info("Q", LOWER, "Yule’s Q"),
    "kappa": Info("kappa", LOWER, "Agreement beyond chance (Cohen’s κ)"),
    "double_fault": Info("both wrong", LOWER, "Share of rows that both get wrong", is_share=True),
}
SCORE_MEASURES = {
    "score_correlation": Info("score r", LOWER, "Correlation of the scores"),
    "residual_correlation": Info("residual r", LOWER, "Correlation of the errors"),
}
BLEND_MEASURES = {
    "blend_over_best": Info(
        "gain over the best model",
        HIGHER,
        "Share of the best single model’s error that the pair’s blend removes. Below 0 it loses",
        "over best",
        is_share=True,
    ),
    "blend_gain": Info(
        "gain within the pair",
        HIGHER,
        "Share of the error of the pair’s better model that their blend removes",
        "in pair",
        is_share=True,
    ),
    "blend_weight": Info(
        "share of A", NEITHER, "Share of model A in the best blend", is_share=True
    ),
}
PAIR_MEASURES = BLEND_MEASURES | SCORE_MEASURES | VOTE_MEASURES
ENSEMBLE_MEASURES = {
    "kohavi_wolpert": Info("Kohavi-Wolpert variance", HIGHER, "Variance of being right on a row"),
    "interrater_kappa": Info("interrater kappa", LOWER, "Agreement of all models beyond chance"),
    "entropy": Info("entropy", HIGHER, "Mean entropy of a row’s votes"),
    "entropy_kuncheva": Info("entropy (Kuncheva)", HIGHER, "Minority’s share of its maximum"),
    "mean_accuracy": Info("mean accuracy", NEITHER, "Mean of the models’ accuracy"),
    "majority_vote_accuracy": Info("majority vote accuracy", NEITHER, "Accuracy of the vote"),
}
ALL = METRICS | PAIR_MEASURES | ENSEMBLE_MEASURES
