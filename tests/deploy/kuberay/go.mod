module kuberay-render

go 1.26.0

require github.com/ray-project/kuberay/ray-operator v1.8.0
