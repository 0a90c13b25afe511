resource "google_storage_bucket" "results" {
  name                        = "${var.project}-deepsift-results"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  # By default, Cloud Storage could restore an erased row for a week.
  soft_delete_policy {
    retention_duration_seconds = 0
  }
}

# Dataflow's staging and temporary files.
resource "google_storage_bucket" "work" {
  name                        = "${var.project}-deepsift-work"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true
  soft_delete_policy {
    retention_duration_seconds = 0
  }
}

# Templates, bundles and the Triton repository: what the jobs may read but not change.
resource "google_storage_bucket" "release" {
  name                        = "${var.project}-deepsift-release"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
}

resource "google_artifact_registry_repository" "images" {
  repository_id = "deepsift"
  format        = "DOCKER"
  location      = var.region
  depends_on    = [google_project_service.apis]
}

resource "google_bigquery_dataset" "deepsift" {
  count      = var.bigquery ? 1 : 0
  dataset_id = "deepsift"
  location   = var.region
  depends_on = [google_project_service.apis]
}

resource "google_bigquery_table" "results" {
  count               = var.bigquery ? 1 : 0
  dataset_id          = google_bigquery_dataset.deepsift[0].dataset_id
  table_id            = "results"
  deletion_protection = false # the rows live in the bucket

  external_data_configuration {
    # Detection would take the columns of one file, which may be of an earlier schema.
    autodetect    = false
    schema        = file("${path.module}/results_schema.json")
    source_format = "PARQUET"
    source_uris   = ["${local.results}/scan_date=*.parquet"]
    parquet_options {
      enable_list_inference = true
    }
    hive_partitioning_options {
      mode              = "CUSTOM"
      source_uri_prefix = "${local.results}/{scan_date:DATE}"
    }
  }
}
