"""Write an example table: the chemistry of 178 wines from three cultivars.

The data is by Forina and others, from the UCI Machine Learning Repository (CC BY 4.0), as
shipped with scikit-learn.
"""

import sys

import polars as pl
from sklearn.datasets import load_wine

wines = load_wine()
table = pl.DataFrame(wines.data, schema=wines.feature_names)
table.with_columns(cultivar=wines.target_names[wines.target]).write_csv(sys.argv[1])
