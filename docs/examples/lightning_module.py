"""A Lightning module with a drop-in loss, and validation metrics that are exact over uneven batches."""

import lightning
import sklearn.metrics
import torch
from sklearn.datasets import load_digits

import lossmith.torch
from lossmith import metrics


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torch.nn.Linear(64, 10)
        self.loss = lossmith.torch.CrossEntropyLoss(label_smoothing=0.1)
        scores = {"f1": metrics.F1(num_classes=10, average="macro"), "mcc": metrics.MCC(num_classes=10)}
        self.scores = lossmith.torch.WrappedMetric(metrics.Collection(scores))

    def training_step(self, batch):
        images, labels = batch
        return self.loss(self.network(images), labels)

    def validation_step(self, batch):
        images, labels = batch
        self.scores.update(self.network(images), labels)

    def on_validation_epoch_end(self):
        self.log_dict(self.scores.compute())  # which has already merged all ranks
        self.scores.reset()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.03)


def main():
    lightning.seed_everything(0, verbose=False)
    images, labels = load_digits(return_X_y=True)
    images, labels = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels)
    train, held_out = (
        torch.utils.data.DataLoader(torch.utils.data.TensorDataset(images[start::2], labels[start::2]), 100)
        for start in (0, 1)
    )
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    model, trainer = Classifier(), lightning.Trainer(accelerator="cpu", max_epochs=5, **quiet)
    trainer.fit(model, train, held_out)

    logged, chosen = trainer.callback_metrics, model.network(images[1::2]).argmax(1)
    print({name: round(float(value), 4) for name, value in logged.items()})
    assert logged["f1"] > 0.85
    assert abs(logged["f1"] - sklearn.metrics.f1_score(labels[1::2], chosen, average="macro")) < 1e-6
    assert abs(logged["mcc"] - sklearn.metrics.matthews_corrcoef(labels[1::2], chosen)) < 1e-6


if __name__ == "__main__":
    main()
