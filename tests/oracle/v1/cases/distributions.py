"""`tf.distributions` and `tf.contrib.distributions`."""

import numpy as np
import tensorflow as tf
from inputs import normal, with_gradients

core, more = tf.distributions, tf.contrib.distributions
X, Y = normal(2, 3), normal(2, 3, seed=1)
SCALE, SHARES = np.abs(normal(3)) + 0.5, np.exp(Y) / np.exp(Y).sum(1, keepdims=True)


def _told(distribution, x, methods, other=None):
    """A method that ends in a dot is given `x`."""
    found = {name: getattr(distribution, name.strip("."))(*[x] * name.endswith(".")) for name in methods.split()}
    found["shapes"] = distribution.batch_shape_tensor(), distribution.event_shape.as_list(), distribution.dtype.name
    return found, [] if other is None else core.kl_divergence(distribution, other)


_MOMENTS = "log_prob. mean stddev"
_TAILS = f"{_MOMENTS} entropy mode cdf. log_cdf. log_survival_function."


def of_real_numbers():
    return (
        _told(core.Normal(X, SCALE), Y * 12, _TAILS, core.Normal(0.5, 2.0)),
        core.Normal(1.0, SCALE).quantile(SHARES),
        _told(core.Laplace(X, SCALE), Y, _TAILS),
        _told(more.Logistic(X, SCALE), Y, _TAILS),
        _told(core.StudentT([[0.5, 1.5, 4.0]] * 2, X, SCALE), Y, f"{_MOMENTS} entropy cdf."),
        _told(core.Uniform(-0.5, SCALE), Y, "prob. cdf. mean variance entropy"),
    )


def of_positive_numbers():
    weights = np.abs(X) * 3 + 0.2
    return (
        _told(core.Gamma(weights, SCALE), SHARES, f"{_MOMENTS} entropy mode cdf.", core.Gamma(2.0, 3.0)),
        _told(core.Exponential(SCALE), SHARES, f"{_MOMENTS} entropy log_survival_function."),
        _told(core.Beta(weights, SCALE + 1), SHARES, f"{_MOMENTS} entropy mode", core.Beta(2.0, 3.0)),
        _told(core.Dirichlet(weights), SHARES, f"{_MOMENTS} entropy covariance", core.Dirichlet(SCALE)),
    )


def of_classes():
    hot = np.eye(3, dtype=np.float32)[[2, 0]]
    return (
        _told(core.Bernoulli(X), tf.constant(SHARES), f"{_MOMENTS} entropy mode", core.Bernoulli(probs=SHARES)),
        _told(core.Categorical(X), [[2], [1], [0]], "log_prob. cdf. entropy mode", core.Categorical(probs=SHARES)),
        _told(more.OneHotCategorical(X), hot, "log_prob. entropy variance", more.OneHotCategorical(Y)),
        _told(core.Multinomial([4.0, 2.0], X), hot * [[4], [2]], f"{_MOMENTS} covariance"),
        _told(core.DirichletMultinomial(4.0, SHARES * 3), hot * 3 + hot[::-1], f"{_MOMENTS} covariance"),
        _told(more.Poisson(log_rate=X), hot * 3, f"{_MOMENTS} mode cdf."),
        _told(more.RelaxedBernoulli(0.5, X), SHARES, "log_prob."),
        _told(more.RelaxedOneHotCategorical(0.5, X), SHARES, "log_prob."),
    )


def _triangle():
    return more.matrix_diag_transform(more.fill_triangular(normal(2, 6)), tf.nn.softplus)


def of_vectors():
    diagonal, full = more.MultivariateNormalDiag(X, SCALE), more.MultivariateNormalTriL(Y, _triangle())
    methods = f"{_MOMENTS} entropy covariance"
    return (
        _told(diagonal, Y, methods, more.MultivariateNormalDiag(Y, scale_identity_multiplier=2.0)),
        _told(full, X, methods, diagonal),
        _told(more.MultivariateNormalFullCovariance(SCALE, np.cov(normal(3, 9)).astype("f")), X, "log_prob.", full),
        more.fill_triangular(normal(6), upper=True),
        more.softplus_inverse(SCALE),
    )


def made_of_others():
    parts = [core.Normal(X[:, n], SCALE[n]) for n in range(3)]
    return (
        _told(more.Independent(core.Normal(X, 2.0)), Y, _MOMENTS, more.Independent(core.Normal(Y, SCALE), 1)),
        _told(more.Mixture(core.Categorical(Y), parts), Y[:, 0], _MOMENTS),
        _told(more.MixtureSameFamily(core.Categorical([0.3, 1.0]), more.MultivariateNormalDiag(X, SCALE)), Y, _MOMENTS),
    )


def seeded_samples():
    distributions = [
        core.Normal(X, SCALE),
        core.Laplace(X, SCALE),
        core.Uniform(-1.0, SCALE),
        core.Exponential(SCALE),
        core.Bernoulli(X),
        core.Categorical(X),
        more.OneHotCategorical(X),
        more.RelaxedBernoulli(0.5, X),
        more.RelaxedOneHotCategorical(0.5, X),
        more.MultivariateNormalTriL(Y, _triangle()),
    ]
    return [distribution.sample([2, 1], seed=3) for distribution in distributions], distributions[0].sample(seed=1)


def seeded_counts_and_mixtures():
    choice, parts = core.Categorical(X), [core.Normal(X[:, i] * 10, 1.0) for i in range(3)]
    distributions = [core.Multinomial(9.0, X[0]), core.DirichletMultinomial(7.0, np.exp(X))]
    distributions += [more.Mixture(choice, parts, use_static_graph=flag) for flag in (False, True)]
    return [distribution.sample([4], seed=3) for distribution in distributions]


def outcomes_without_a_chance():
    sure, coin = core.Categorical(probs=[0.0, 1.0]), core.Bernoulli(probs=[0.0, 1.0, 0.5])
    counts, hot = core.Multinomial(2.0, probs=[0.0, 1.0]), more.OneHotCategorical(probs=[0.0, 1.0])
    entropies = sure.entropy(), coin.entropy(), core.kl_divergence(sure, sure), core.kl_divergence(coin, coin)
    return entropies, counts.log_prob([0.0, 2.0]), hot.log_prob([0, 1]), sure.log_prob(1)


def gradients_of_seeded_samples():
    weights = tf.constant(SCALE)
    samples = core.Beta(weights, 2.0).sample(2, seed=3)
    return samples, tf.gradients(samples, weights)


def refuses_a_negative_scale():
    return core.Normal(0.0, tf.placeholder_with_default(-1.0, []), validate_args=True).log_prob(0.0)


def refuses_an_unknown_divergence():
    core.kl_divergence(core.Normal(0.0, 1.0), core.Gamma(1.0, 1.0))


def bijectors():
    """In a graph of its own, since the flow's kernels must keep the zeros that they start with."""
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # TensorFlow's loses a sign of these results.
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        kinds, x = tf.contrib.distributions.bijectors, tf.constant(normal(4, 3))
        start = {"kernel_initializer": lambda shape, *_, **more: tf.constant(normal(*shape) / 3), "activation": tf.tanh}
        flow = kinds.MaskedAutoregressiveFlow(kinds.masked_autoregressive_default_template([7], **start))
        coupling = kinds.RealNVP(1, kinds.real_nvp_default_template([4], **start))
        affine = kinds.Affine(normal(3), 0.5, normal(3) / 9, normal(3, 3) / 9)
        chain = kinds.Chain([kinds.Sigmoid(), coupling, kinds.Permute([2, 0, 1]), kinds.Invert(flow), affine])
        outputs = []
        for each in (flow, chain, kinds.Exp(), kinds.Softplus(), kinds.AffineScalar(1.0, -2.0), kinds.Identity()):
            y = tf.identity(each.forward(x))
            outputs += [y, each.inverse(y), each.forward_log_det_jacobian(x, 1), each.inverse_log_det_jacobian(y, 2)]
        session.run(tf.global_variables_initializer())
        return session.run(with_gradients(*outputs[:4]) + tuple(outputs[4:])), [v.name for v in tf.global_variables()]


def transformed_distributions():
    module, y = tf.contrib.distributions, np.abs(normal(5, 2, 3))
    plain = module.TransformedDistribution(module.Normal(normal(3), 2.0), module.bijectors.Exp())
    copied = module.TransformedDistribution(module.Normal(normal(2), 2.0), module.bijectors.Softplus(), event_shape=[3])
    return [(each.log_prob(y), tf.shape(each.sample([4, 5])), each.event_shape_tensor()) for each in (plain, copied)]
