#!/bin/sh
#SBATCH --array=1-8 --requeue --mem=1G --open-mode=append
exec nextbest run tune.toml --budget 200 -- python train.py {rate} {momentum}
