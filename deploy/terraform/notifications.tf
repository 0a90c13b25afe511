data "google_storage_project_service_account" "storage" {}

resource "google_pubsub_topic" "uploads" {
  name       = "deepsift-uploads"
  depends_on = [google_project_service.apis]
}

resource "google_pubsub_topic_iam_member" "storage_publishes" {
  topic  = google_pubsub_topic.uploads.id
  role   = "roles/pubsub.publisher"
  member = data.google_storage_project_service_account.storage.member
}

resource "google_pubsub_subscription" "uploads" {
  name                       = "deepsift-uploads"
  topic                      = google_pubsub_topic.uploads.id
  ack_deadline_seconds       = 60
  message_retention_duration = "604800s"
  expiration_policy {
    ttl = "" # never
  }
}

resource "google_storage_notification" "uploads" {
  bucket         = var.uploads_bucket
  topic          = google_pubsub_topic.uploads.id
  event_types    = ["OBJECT_FINALIZE"]
  payload_format = "JSON_API_V1"
  depends_on     = [google_pubsub_topic_iam_member.storage_publishes, google_pubsub_subscription.uploads]
}

resource "google_pubsub_topic" "flagged" {
  count      = var.notify ? 1 : 0
  name       = "deepsift-flagged"
  depends_on = [google_project_service.apis]
}

# A topic drops whatever is published while it has no subscription.
resource "google_pubsub_subscription" "flagged" {
  count                      = var.notify ? 1 : 0
  name                       = "deepsift-flagged"
  topic                      = google_pubsub_topic.flagged[0].id
  ack_deadline_seconds       = 60
  message_retention_duration = "604800s"
  expiration_policy {
    ttl = "" # never
  }
}

resource "google_pubsub_topic_iam_member" "worker_publishes" {
  count      = var.notify ? 1 : 0
  topic      = google_pubsub_topic.flagged[0].id
  role       = "roles/pubsub.publisher"
  member     = google_service_account.worker.member
  depends_on = [google_pubsub_subscription.flagged]
}
