"""Check that counterfactuals preserve domain relations between columns, without configuration."""

from pathlib import Path

import pandas as pd

import xai_causal as xc
from benchmarks.cases import fit_pipeline, load_dataset
from benchmarks.measurement import format_table

ROW_COUNT = 200
ADD_ONS = ["OnlineSecurity", "OnlineBackup", "DeviceProtection", "TechSupport", "StreamingTV"]
CATEGORIES = ["workclass", "education", "marital.status", "occupation", "relationship", "race"]
# These relations are model-labelled from the columns' meaning. The explainer never receives them.
RELATIONS = {
    "Telco": [
        "(PhoneService == 'No') == (MultipleLines == 'No phone service')",
        *(
            f"(InternetService == 'No') == ({name} == 'No internet service')"
            for name in [*ADD_ONS, "StreamingMovies"]
        ),
        "0.6 * tenure * MonthlyCharges <= TotalCharges <= 1.6 * tenure * MonthlyCharges",
        "InternetService != 'No' or MonthlyCharges < 30",
        "InternetService != 'Fiber optic' or MonthlyCharges > 60",
    ],
    "Ames": [
        "`Gr Liv Area` == `1st Flr SF` + `2nd Flr SF` + `Low Qual Fin SF`",
        "`Total Bsmt SF` == `BsmtFin SF 1` + `BsmtFin SF 2` + `Bsmt Unf SF`",
        "`Year Built` <= `Year Remod/Add` <= `Yr Sold`",
        "(`Garage Cars` == 0) == (`Garage Area` == 0) == `Garage Type`.isna()",
        "(Fireplaces == 0) == `Fireplace Qu`.isna()",
        "(`Total Bsmt SF` == 0) == `Bsmt Qual`.isna()",
        "(`Pool Area` == 0) == `Pool QC`.isna()",
        "`Bedroom AbvGr` < `TotRms AbvGrd`",
    ],
    "attrition": [
        "YearsAtCompany <= TotalWorkingYears <= Age - 16",
        "YearsInCurrentRole <= YearsAtCompany",
        "YearsSinceLastPromotion <= YearsAtCompany",
        "YearsWithCurrManager <= YearsAtCompany",
        "(PerformanceRating == 4) == (PercentSalaryHike >= 20)",
        "not JobRole.str.startswith('Sales') or Department == 'Sales'",
    ],
    "Adult": [
        "relationship_Husband == 0 or sex_Male == 1",
        "relationship_Wife == 0 or sex_Female == 1",
        "relationship_Husband + relationship_Wife == 0 or `marital.status_Never-married` == 0",
        "(education_Bachelors == 1) == (`education.num` == 13)",
        "(`education_HS-grad` == 1) == (`education.num` == 9)",
    ],
}


def run_benchmark(data_directory: Path) -> str:
    results = [
        [name, *_evaluate_dataset(name, *load_dataset(name, data_directory))] for name in RELATIONS
    ]
    return format_table(
        ["table", "relations", "rows answered", "answers", "that break one"], results
    )


def _evaluate_dataset(name: str, X: pd.DataFrame, y: pd.Series) -> list[object]:
    relations = list(RELATIONS[name])
    if name == "Adult":
        X = pd.get_dummies(X, dtype=int)
        for category in CATEGORIES:
            dummies = [f"`{column}`" for column in X if column.startswith(f"{category}_")]
            relations.append(f"{' + '.join(dummies)} == 1")
    if name == "Ames":
        y = y > y.median()
    rows = X.sample(ROW_COUNT, random_state=0)
    explainer = xc.Explainer(fit_pipeline("boosted", X, y)).fit(X, y)
    row_indices = []
    counterfactual_rows = []
    for row_index, explanation in enumerate(explainer.explain_many(rows, recourse=True)):
        for change in explanation.recourse or ():
            row_indices.append(row_index)
            counterfactual_rows.append(change.row)
    original = rows.iloc[row_indices].reset_index(drop=True)
    modified = pd.DataFrame(counterfactual_rows).reset_index(drop=True)
    violations = pd.DataFrame(
        {relation: original.eval(relation) & ~modified.eval(relation) for relation in relations}
    )
    details = "".join(
        f"; {count} of `{relation}`" for relation, count in violations.sum().items() if count
    )
    violation_count = violations.any(axis=1).sum()
    return [len(relations), len(set(row_indices)), len(row_indices), f"{violation_count}{details}"]
