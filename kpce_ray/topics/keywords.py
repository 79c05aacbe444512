"""Topics from the abstracts' words alone, by latent Dirichlet allocation: the paper's ablation (appendix C.4)."""

from collections.abc import Sequence

from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

from kpce_ray.errors import KpceError
from kpce_ray.topics.induction import terms
from kpce_ray.topics.topics import Topic, Topics

_TOPICS = 17


class KeywordTopics:
    """An LDA topic model of some texts. Each topic is named after its likeliest word."""

    def __init__(self, texts: Sequence[str], seed: int) -> None:
        self._counter = CountVectorizer(analyzer=terms, min_df=2, max_features=20_000)
        try:
            counts = self._counter.fit_transform(texts)
        except ValueError:
            raise KpceError("topics.source=lda needs abstracts that have words in common.") from None
        self._model = LatentDirichletAllocation(_TOPICS, random_state=seed).fit(counts)
        names = self._counter.get_feature_names_out()[self._model.components_.argmax(axis=1)]
        self.topics = Topics(topics=[Topic(name=name, concepts=[]) for name in names])

    def of(self, texts: Sequence[str]) -> list[int]:
        return self._model.transform(self._counter.transform(texts)).argmax(axis=1).tolist() if texts else []
