resource "google_service_account" "worker" {
  account_id = "deepsift-worker"
  depends_on = [google_project_service.apis]
}

# Dataflow's own worker role, less its right to read and create objects in every bucket of the project.
data "google_iam_role" "dataflow_worker" {
  name       = "roles/dataflow.worker"
  depends_on = [google_project_service.apis]
}

data "google_iam_testable_permissions" "not_for_custom_roles" {
  full_resource_name   = "//cloudresourcemanager.googleapis.com/projects/${var.project}"
  stages               = ["ALPHA", "BETA", "GA"]
  custom_support_level = "NOT_SUPPORTED"
  depends_on           = [google_project_service.apis]
}

resource "google_project_iam_custom_role" "worker" {
  role_id = "deepsiftWorker"
  title   = "deepsift worker"
  permissions = setsubtract(
    [for name in data.google_iam_role.dataflow_worker.included_permissions : name if !startswith(name, "storage.objects.")],
    data.google_iam_testable_permissions.not_for_custom_roles.permissions[*].name,
  )
}

resource "google_project_iam_member" "worker" {
  project = var.project
  role    = google_project_iam_custom_role.worker.name
  member  = google_service_account.worker.member
}

resource "google_storage_bucket_iam_member" "worker" {
  for_each = {
    uploads = [var.uploads_bucket, "roles/storage.objectViewer"]
    release = [google_storage_bucket.release.name, "roles/storage.objectViewer"]
    results = [google_storage_bucket.results.name, "roles/storage.objectUser"]
    work    = [google_storage_bucket.work.name, "roles/storage.objectUser"]
  }
  bucket = each.value[0]
  role   = each.value[1]
  member = google_service_account.worker.member
}

resource "google_pubsub_subscription_iam_member" "worker" {
  for_each     = toset(["roles/pubsub.subscriber", "roles/pubsub.viewer"])
  subscription = google_pubsub_subscription.uploads.id
  role         = each.key
  member       = google_service_account.worker.member
}

resource "google_artifact_registry_repository_iam_member" "worker" {
  repository = google_artifact_registry_repository.images.id
  role       = "roles/artifactregistry.reader"
  member     = google_service_account.worker.member
}

resource "google_service_account" "scheduler" {
  account_id = "deepsift-scheduler"
  depends_on = [google_project_service.apis]
}

resource "google_project_iam_member" "scheduler" {
  project = var.project
  role    = "roles/dataflow.developer"
  member  = google_service_account.scheduler.member
}

resource "google_service_account_iam_member" "scheduler_acts_as_worker" {
  service_account_id = google_service_account.worker.name
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.scheduler.member
}

resource "google_storage_bucket_iam_member" "scheduler_reads_template" {
  bucket = google_storage_bucket.release.name
  role   = "roles/storage.objectViewer"
  member = google_service_account.scheduler.member
}
