// Checks the RayJob on standard input with KubeRay's own code, and prints what the operator would run.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/common"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const headHost, headPort = "head-service", "6379"

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	text, err := io.ReadAll(os.Stdin)
	check(err)
	var job rayv1.RayJob
	check(yaml.UnmarshalStrict(text, &job))
	check(errors.Join(utils.ValidateRayJobMetadata(job.ObjectMeta), utils.ValidateRayJobSpec(&job)))

	ctx := context.Background()
	cluster := rayv1.RayCluster{ObjectMeta: job.ObjectMeta, Spec: *job.Spec.RayClusterSpec}
	build := func(template corev1.PodTemplateSpec, kind rayv1.RayNodeType, params map[string]string) corev1.Pod {
		autoscaling, version := utils.IsAutoscalingEnabled(&cluster.Spec), cluster.Spec.RayVersion
		return common.BuildPod(ctx, template, kind, params, headPort, autoscaling, utils.RayJobCRD, headHost, nil, version)
	}
	head, worker := cluster.Spec.HeadGroupSpec, cluster.Spec.WorkerGroupSpecs[0]
	headTemplate := common.DefaultHeadPodTemplate(ctx, cluster, head, "head-", headPort)
	workerTemplate := common.DefaultWorkerPodTemplate(ctx, cluster, worker, "worker-", headHost, headPort, "", 0, 0)
	job.Status.JobId = job.Name
	submit, err := common.BuildJobSubmitCommand(&job, job.Spec.SubmissionMode)
	check(err)
	check(json.NewEncoder(os.Stdout).Encode(map[string]any{
		"head":   build(headTemplate, rayv1.HeadNode, head.RayStartParams),
		"worker": build(workerTemplate, rayv1.WorkerNode, worker.RayStartParams),
		"submit": strings.Join(submit, " "),
	}))
}
