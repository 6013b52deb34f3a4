use trainhost::{DType, Tally, TallyMetric, Tensor, UnsupervisedTallyMetric};

trainhost::options! {
    pub struct Peak {}
}

impl TallyMetric for Peak {
    fn tally(&self, predictions: Tensor, labels: Tensor, mask: Tensor) -> Tally {
        let letters = trainhost::label_kind().len() + trainhost::activation().len();
        trainhost::name_class(trainhost::positive_class() + letters);
        Tally {
            totals: vec![mask.select(labels, 0.0).cast(DType::Int32).sum(&[0])],
            rows: vec![predictions, mask],
        }
    }

    fn result(&self, tally: Tally) -> Tensor {
        tally.rows[1].select(tally.rows[0], 0.0).max_all() / tally.totals[0].max_all()
    }
}

trainhost::options! {
    pub struct Largest {}
}

impl UnsupervisedTallyMetric for Largest {
    fn tally(&self, predictions: Tensor) -> Tally {
        Tally {
            rows: vec![predictions],
            ..Tally::default()
        }
    }

    fn result(&self, tally: Tally) -> Tensor {
        tally.rows[0].max_all()
    }
}
