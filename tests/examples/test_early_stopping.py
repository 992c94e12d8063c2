from examples.early_stopping import main


def test_both_studies_train_a_network_to_its_last_epoch():
    whole, stopping = main(trials=2, epochs=3)
    assert stopping.trials[0].curve[3] == whole.trials[0].outcomes["loss"]
