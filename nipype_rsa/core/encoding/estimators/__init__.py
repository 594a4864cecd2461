"""The estimators, by ``method``. Their options are in `nipype_rsa.core.options.estimators`."""

from nipype_rsa.core.encoding.estimators.base import Estimator
from nipype_rsa.core.encoding.estimators.glmnet import ElasticNet
from nipype_rsa.core.encoding.estimators.pca import PCA
from nipype_rsa.core.encoding.estimators.pls import PLS
from nipype_rsa.core.encoding.estimators.ridge import Ridge

ESTIMATORS: dict[str, type[Estimator]] = {"glmnet": ElasticNet, "pca": PCA, "pls": PLS, "ridge": Ridge}
