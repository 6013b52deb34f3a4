use trainhost::Aggregation::{Mean, Sum};
use trainhost::{DType, Initializer, Layer, REST, Tensor, Variable};

use crate::keep;

trainhost::options!(
    pub struct Ops;
);

macro_rules! keep_each {
    ($x:ident, $args:tt: $($method:ident)*) => { $(keep(stringify!($method), $x.$method $args);)* };
}

impl Layer for Ops {
    /// x is [[1, 2], [3, 4]].
    fn forward(&self, x: Tensor) -> Tensor {
        let one = Tensor::fill(DType::Float32, -1.25, &[1]);
        keep_each!(one, (): abs sign square exp sin cos tanh sigmoid softplus erf relu floor ceil round is_finite stop_gradient);
        let four = Tensor::fill(DType::Float32, 4.0, &[1]);
        keep_each!(four, (): sqrt rsqrt log log1p);
        keep_each!(x, (2.0): pow maximum minimum equal not_equal less less_equal greater greater_equal);
        keep_each!(x, (&[-1]): sum mean max min);
        keep_each!(x, (): sum_all mean_all max_all min_all);
        keep_each!(x, (1): softmax log_softmax argmax);
        keep_each!(x, (x): matmul matmul_t);
        keep("kept", x - x.mean_keep(&[1]));
        keep("variance", x.moments(&[0]).1);
        keep("left", (12.0 / x) + (1.0 - x) * (7.0 % x));
        let mut y = -x % 3.0;
        y -= x / 2.0;
        keep("right", y);
        keep(
            "logic",
            (!x.less(2.0) & x.less(3.0) | x.equal(4.0)).select(x, 0.0),
        );
        keep("clip", x.clip(2.0, 3.0));
        keep("pad", x.slice(1, 1..2).pad(&[[0, 0], [1, 0]]));
        keep(
            "concat",
            Tensor::concat(0, [x.transpose(&[1, 0]), x.reshape(&[REST, 2])]),
        );
        keep("gather", x.gather(1.0 - Tensor::iota(2)));
        keep("one_hot", Tensor::iota(1).one_hot(2).broadcast_to(&[2, 2]));
        keep(
            "noise",
            Tensor::random_uniform(&[2]).floor()
                + Tensor::random_normal(&[2]).is_finite().cast(DType::Float32),
        );
        assert!(trainhost::has_op("erf") && !trainhost::has_op("nothing"));
        assert!(trainhost::training() && trainhost::trainable());
        assert_eq!((trainhost::compute_dtype(), x.size()), (DType::Float32, 4));
        trainhost::log("traced");
        trainhost::debug_print("x", x);
        x
    }
}

trainhost::options!(
    pub struct Variables;
);

impl Layer for Variables {
    fn forward(&self, x: Tensor) -> Tensor {
        let sixes = |name| {
            Variable::builder(name, Initializer::Constant(6.0), &[2])
                .untrainable()
                .create()
        };
        let (first, three) = (Tensor::iota(1), Tensor::fill(DType::Float32, 3.0, &[1]));
        sixes("update").scatter_update(first, three);
        sixes("add").scatter_add(first, three);
        sixes("sub").scatter_sub(first, three * 4.0);
        sixes("mul").scatter_mul(first, three);
        sixes("div").scatter_div(first, three);
        sixes("min").scatter_min(first, three);
        sixes("max").scatter_max(first, three * 3.0);
        let count = Variable::builder("count", Initializer::Ones, &[]).dtype(DType::Int64);
        keep(
            "read_back",
            count
                .colocate_with(sixes("add"))
                .unpartitioned()
                .create()
                .assign_add(2.0),
        );
        keep(
            "uniform",
            trainhost::weight("u", Initializer::Uniform(5.0, 6.0), &[2]).floor(),
        );
        keep(
            "normal",
            trainhost::weight("n", Initializer::Normal(7.0, 0.001), &[2]).round(),
        );
        let truncated = trainhost::weight("t", Initializer::TruncatedNormal(5.0, 1.0), &[2000]);
        keep("truncated", truncated.max_all().round());
        use Initializer::{GlorotNormal, GlorotUniform, HeNormal, HeUniform};
        for initializer in [GlorotNormal, GlorotUniform, HeNormal, HeUniform] {
            trainhost::weight(&format!("{initializer:?}"), initializer, &[2, 2]);
        }
        Variable::builder("decayed", Initializer::Constant(2.0), &[])
            .regularizer(1.0, 3.0)
            .create();
        x
    }
}

trainhost::options!(
    pub struct Scopes;
);

impl Layer for Scopes {
    /// Two replicas have x = [[1], [2]] and [[4]].
    fn forward(&self, x: Tensor) -> Tensor {
        let (own, rows) = (x.sum_all(), trainhost::local_rows());
        assert!(!own.is_mirrored() && !trainhost::in_cross_replica_context());
        let local = Variable::builder("local", Initializer::Zeros, &[])
            .replica_local()
            .aggregation(Sum)
            .create();
        local.assign(trainhost::replica_id() + 10.0);
        let (total, [again, all_rows]) = trainhost::merge_call([own, rows], || {
            keep("first", trainhost::broadcast(own, None));
            (
                trainhost::reduce(Sum, own, None),
                trainhost::batch_reduce(Sum, [own, rows], &[]),
            )
        });
        keep("reduced", total + again * 10.0);
        keep("rows", all_rows * 10.0 + trainhost::global_rows());
        keep(
            "all_reduce",
            trainhost::all_reduce(Mean, own) * trainhost::replica_count() as f64,
        );
        keep(
            "then",
            trainhost::cond(total.greater(5.0), || total * 2.0, || -total),
        );
        keep(
            "otherwise",
            trainhost::cond(total.less(5.0), || total * 2.0, || -total),
        );
        let cores = || {
            trainhost::enclosing_tpu_context()
                .filter(|c| c.name == "training")
                .map_or(0, |c| c.replicas)
        };
        keep("cores", Tensor::fill(DType::Float32, cores() as f64, &[]));
        keep("outside", trainhost::outside(|| total + cores() as f64));
        trainhost::summary("x", x.sum(&[1]));
        trainhost::add_loss(total);
        x
    }
}
