from .estimators import BPLDA as BPLDA
from .estimators import BPsLDAClassifier as BPsLDAClassifier
from .estimators import BPsLDARegressor as BPsLDARegressor
from .evidence import Evidence as Evidence
from .evidence import compute_evidence as compute_evidence
from .saved import SavedModel as SavedModel
from .terms import Terms as Terms
