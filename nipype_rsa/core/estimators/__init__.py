"""The estimators, by the name of their method."""

from nipype_rsa.core.estimators.base import Estimator
from nipype_rsa.core.estimators.glmnet import ElasticNet
from nipype_rsa.core.estimators.pca import PCA
from nipype_rsa.core.estimators.pls import PLS
from nipype_rsa.core.estimators.ridge import Ridge

ESTIMATORS: dict[str, type[Estimator]] = {"pls": PLS, "pca": PCA, "ridge": Ridge, "glmnet": ElasticNet}
