from nextbest import Integer, Minimize, Real, Study

space = {"lr": Real(1e-5, 1e-1, log=True), "depth": Integer(2, 12)}
study = Study(space, Minimize("loss"), seed=0)
study.run(lambda p: (p["lr"] ** 0.5 - 0.1) ** 2 + (p["depth"] - 7) ** 2 / 100, budget=30)
print(study.best.params)  # about lr = 0.01, depth = 7
