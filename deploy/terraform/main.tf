terraform {
  required_version = ">= 1.5"
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.0"
    }
  }
}

provider "google" {
  project = var.project
  region  = var.region
}

variable "project" {
  type = string
}

variable "region" {
  type    = string
  default = "us-central1"
}

variable "uploads_bucket" {
  description = "The name of the existing bucket that receives uploads."
  type        = string
}

variable "schedule" {
  description = "When the batch job sweeps the bucket, in cron format and UTC."
  type        = string
  default     = "0 3 * * *"
}

variable "max_workers" {
  type    = number
  default = 10
}

variable "triton" {
  description = "Whether to create a GKE cluster for Triton, and send the batch job to it."
  type        = bool
  default     = false
}

variable "notify" {
  description = "Whether to create a topic and a subscription for flagged uploads, and let the jobs publish to it."
  type        = bool
  default     = false
}

variable "bigquery" {
  description = "Whether to create the BigQuery table. BigQuery needs the first result file to exist."
  type        = bool
  default     = false
}

locals {
  results = "gs://${google_storage_bucket.results.name}/results"
  work    = "gs://${google_storage_bucket.work.name}"
  release = "gs://${google_storage_bucket.release.name}"
  image   = "${var.region}-docker.pkg.dev/${var.project}/${google_artifact_registry_repository.images.repository_id}/deepsift"
}

resource "google_project_service" "apis" {
  for_each = toset([
    "artifactregistry", "bigquery", "cloudbuild", "cloudresourcemanager", "cloudscheduler", "compute", "container",
    "dataflow", "iam", "logging", "pubsub",
  ])
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

output "environment" {
  description = "Shell variables for the steps in docs/cloud.md."
  value       = <<-END
    export IMAGE=${local.image} RESULTS=${local.results} WORK=${local.work} RELEASE=${local.release}
    export SUBSCRIPTION=${google_pubsub_subscription.uploads.id} WORKER=${google_service_account.worker.email}
    export SUBNETWORK=${google_compute_subnetwork.workers.self_link} WORKER_RANGE=${google_compute_subnetwork.workers.ip_cidr_range}
    export BUILDER=${google_service_account.builder.id} SOURCES=gs://${google_storage_bucket.sources.name}
    export FLAGGED=${join("", google_pubsub_topic.flagged[*].id)} EVENTS=${join("", google_pubsub_subscription.flagged[*].id)}
    export MODEL_REPOSITORY=${local.release}/triton TRITON_IP=${join("", google_compute_address.triton[*].address)}
  END
}
