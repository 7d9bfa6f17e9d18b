#!/bin/sh
# Installs wb_command and PyMVPA under the folder given. Needs micromamba, and swig for PyMVPA.
set -e
mkdir -p "$1"
work=$(cd "$1" && pwd)
test -x "$work/workbench/bin/wb_command" ||
    micromamba create -q -y -p "$work/workbench" -c conda-forge connectome-workbench-cli
"$work/pymvpa/bin/python" -c 'import mvpa2' 2>/dev/null && exit
trap 'rm -rf "$work/pymvpa"' EXIT
micromamba create -q -y -p "$work/pymvpa" -c conda-forge python=2.7 pip
pip="$work/pymvpa/bin/pip"
"$pip" install -q --only-binary :all: numpy==1.16.6 scipy==1.2.3 h5py==2.10.0 joblib==0.14.1
"$pip" install -q nibabel==2.5.2 pprocess
"$pip" install -q pymvpa2==2.6.5
trap - EXIT
