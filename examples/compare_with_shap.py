"""Compare attributions with SHAP values, then visualize them with shap's plots."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import shap

import xai_causal as xc

example_directory = Path(__file__).parent
output_directory = Path("output")
output_directory.mkdir(exist_ok=True)

# Without a model, fit trains a random forest. The config adds labels and background knowledge.
titanic = pd.read_csv(example_directory / "titanic.csv")
X, y = titanic.drop(columns="Survived"), titanic["Survived"]
explainer = xc.Explainer.from_config(example_directory / "titanic.toml").fit(X, y)

# shap gets the same model, reference rows and scale. Its first run includes JIT compilation.
comparison = xc.compare(explainer, X.iloc[20:40])

# `direct` estimates the SHAP value. `total` adds the feature's indirect effects.
print(comparison.values.loc[25, ["value", "shap", "direct", "total"]].round(3), end="\n\n")
print(comparison.differences.query("id == 25").round(3), end="\n\n")

# These tables aggregate agreement, faithfulness, stability and cost over all rows.
print(comparison.agreement.round(2), end="\n\n")
print(comparison.measures.round(3), end="\n\n")
(output_directory / "comparison.html").write_text(comparison.to_html(), encoding="utf-8")

# to_shap converts the direct effects to a shap.Explanation, which shap's plots accept.
values = explainer.explain_many(X.iloc[:300]).to_shap()
for plot, plot_values in ((shap.plots.waterfall, values[24]), (shap.plots.beeswarm, values)):
    plot(plot_values, show=False)
    plt.savefig(output_directory / f"{plot.__name__}.png", dpi=120, bbox_inches="tight")
    plt.close()
print(f"Wrote comparison.html, waterfall.png and beeswarm.png in {output_directory}/")
