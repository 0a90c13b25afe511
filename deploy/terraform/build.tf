# Cloud Build's account reads the uploaded source, writes its log and pushes the image.
resource "google_service_account" "builder" {
  account_id = "deepsift-builder"
  depends_on = [google_project_service.apis]
}

# Not the work bucket: whoever can write the source decides what the image holds.
resource "google_storage_bucket" "sources" {
  name                        = "${var.project}-deepsift-sources"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true
}

resource "google_storage_bucket_iam_member" "builder" {
  bucket = google_storage_bucket.sources.name
  role   = "roles/storage.objectViewer"
  member = google_service_account.builder.member
}

resource "google_project_iam_member" "builder" {
  project = var.project
  role    = "roles/logging.logWriter"
  member  = google_service_account.builder.member
}

resource "google_artifact_registry_repository_iam_member" "builder" {
  repository = google_artifact_registry_repository.images.id
  role       = "roles/artifactregistry.writer"
  member     = google_service_account.builder.member
}
