"""Induces topics from a graph by spectral clustering of its typical concepts (KPCE, section 4.1)."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.metrics import calinski_harabasz_score, silhouette_score
from sklearn.preprocessing import minmax_scale, normalize

from kpce_ray.config import TopicSettings
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.registry import language_of_phrase
from kpce_ray.languages.text import concept_key
from kpce_ray.topics.topics import Topic, Topics, one_topic

_DELTA = 1.0  # The paper's δ, which it leaves unstated.
_NEIGHBOURS = 7
_ENTITIES_PER_TOPIC = 20
_OPENING_CHARS = 400
_SPARSE_GRAPH = 0.5


def induce_topics(entities: Sequence[Labelled], settings: TopicSettings, seed: int = 0) -> Topics:
    """Group the typical concepts into topics, largest first."""
    members = _typical_concepts(entities, settings.typical_concepts)
    concepts = list(members)
    if not concepts:
        return one_topic()
    clusters = np.arange(len(concepts))
    scores: list[dict[str, float]] = []
    if len(concepts) > settings.min_topics:
        similarity = (1 - settings.word_weight) * overlap(list(members.values()))
        if settings.word_weight:
            similarity += settings.word_weight * _word_similarity(entities, list(members.values()))
        np.fill_diagonal(similarity, 1)
        largest = min(settings.max_topics, len(concepts) * 2 // 3, len(entities) // _ENTITIES_PER_TOPIC)
        clusters, scores = _cluster(similarity, range(settings.min_topics, max(largest, settings.min_topics) + 1), seed)
    groups = [[concepts[i] for i in np.flatnonzero(clusters == cluster)] for cluster in np.unique(clusters)]
    groups.sort(key=lambda group: -len(set().union(*(members[concept] for concept in group))))
    return Topics(topics=[Topic(name=_name(group, members), concepts=group) for group in groups], k_scores=scores)


def overlap(members: Sequence[set[int]]) -> np.ndarray:
    """The overlap coefficient of each pair of entity sets (the paper's equation 4)."""
    return np.array([[len(a & b) / (min(len(a), len(b)) + _DELTA) for b in members] for a in members])


def _typical_concepts(entities: Sequence[Labelled], count: int) -> dict[str, set[int]]:
    """Return the commonest concepts and their entities. If most entities have no concept, pattern heads are used."""
    sparse = sum(bool(entity.concepts) for entity in entities) < _SPARSE_GRAPH * len(entities)
    members: dict[str, set[int]] = defaultdict(set)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for number, entity in enumerate(entities):
        for concept in entity.concepts or (entity.heads if sparse else ()):
            key = concept_key(concept)
            members[key].add(number)
            spellings[key][concept] += 1
    commonest = sorted(members, key=lambda key: (-len(members[key]), key))[:count]
    return {spellings[key].most_common(1)[0][0]: members[key] for key in commonest if len(members[key]) > 1}


def terms(text: str, language: str | None = None) -> list[str]:
    """Return the words of an abstract's opening, without stop words, numbers and single characters."""
    text = text[:_OPENING_CHARS]
    words = language_of_phrase(text, language).words(text)
    return [word for word in words if len(word) > 1 and word.isalpha() and word not in ENGLISH_STOP_WORDS]


def _word_similarity(entities: Sequence[Labelled], members: Sequence[set[int]]) -> np.ndarray:
    """The cosine between the mean word vectors of each pair of concepts' abstracts."""
    # The constant term keeps the vocabulary from being empty when no abstract has a usable word.
    documents = [[*terms(entity.text, entity.language), ""] for entity in entities]
    vectors = TfidfVectorizer(analyzer=list, binary=True, min_df=2, max_features=20_000).fit_transform(documents)
    centres = normalize(np.vstack([np.asarray(vectors[sorted(rows)].mean(axis=0)) for rows in members]))
    return centres @ centres.T


def _cluster(similarity: np.ndarray, sizes: range, seed: int) -> tuple[np.ndarray, list[dict[str, float]]]:
    """Cluster with each k in `sizes`, and keep the clustering for which the lower of two rescaled scores is best."""
    vectors = _spectrum(similarity)
    # Scores compare across k only within one space, so each concept is placed by its similarities.
    space = normalize(similarity)
    clusterings, scores = [], []
    for k in sizes:
        clusters = KMeans(k, n_init=10, random_state=seed).fit_predict(normalize(vectors[:, :k]))
        clusterings.append(clusters)
        scores.append(
            {
                "k": k,
                "silhouette": float(silhouette_score(space, clusters)),
                "calinski_harabasz": float(calinski_harabasz_score(space, clusters)),
            }
        )
    worse = minmax_scale([[score["silhouette"], score["calinski_harabasz"]] for score in scores]).min(axis=1)
    return clusterings[int(worse.argmax())], scores


def _spectrum(similarity: np.ndarray) -> np.ndarray:
    """Eigenvectors of the normalised nearest-neighbour graph, strongest first."""
    affinity = similarity.copy()
    weakest_kept = np.sort(affinity, axis=1)[:, -min(_NEIGHBOURS, len(affinity))]
    affinity[affinity < weakest_kept[:, None]] = 0
    affinity = (affinity + affinity.T) / 2
    degree = np.sqrt(affinity.sum(axis=1))
    _, vectors = np.linalg.eigh(affinity / np.outer(degree, degree))
    return vectors[:, ::-1]


def _name(group: list[str], members: dict[str, set[int]]) -> str:
    """Name a topic after up to three of its commonest concepts, stopping once they cover half of its entities."""
    everyone = set().union(*(members[concept] for concept in group))
    covered: set[int] = set()
    names: list[str] = []
    while len(names) < 3 and 2 * len(covered) < len(everyone):
        names.append(max(group, key=lambda concept: len(members[concept] - covered)))
        covered |= members[names[-1]]
    return ", ".join(names)
