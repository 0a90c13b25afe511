resource "google_compute_network" "deepsift" {
  name                    = "deepsift"
  auto_create_subnetworks = false
  depends_on              = [google_project_service.apis]
}

resource "google_compute_subnetwork" "workers" {
  name                     = "deepsift-workers"
  network                  = google_compute_network.deepsift.id
  ip_cidr_range            = "10.20.0.0/20"
  private_ip_google_access = true
}

resource "google_compute_firewall" "between_workers" {
  name        = "deepsift-between-workers"
  network     = google_compute_network.deepsift.id
  source_tags = ["dataflow"]
  target_tags = ["dataflow"]
  allow {
    protocol = "tcp"
    ports    = ["12345-12346"]
  }
}

# Dataflow refuses a second running job of the same name, so a schedule that fires twice scans once.
resource "google_cloud_scheduler_job" "sweep" {
  name       = "deepsift-sweep"
  schedule   = var.schedule
  time_zone  = "Etc/UTC"
  depends_on = [google_project_service.apis]

  http_target {
    http_method = "POST"
    uri         = "https://dataflow.googleapis.com/v1b3/projects/${var.project}/locations/${var.region}/flexTemplates:launch"
    headers     = { "Content-Type" = "application/json" }
    oauth_token {
      service_account_email = google_service_account.scheduler.email
    }
    body = base64encode(jsonencode({
      launchParameter = {
        jobName              = "deepsift-sweep"
        containerSpecGcsPath = "${local.release}/templates/batch.json"
        parameters = merge(
          { input = "gs://${var.uploads_bucket}", output = local.results, sdk_container_image = local.image },
          { for address in google_compute_address.triton : "triton" => "${address.address}:8001" },
          { for topic in google_pubsub_topic.flagged : "notify" => topic.id },
        )
        environment = {
          serviceAccountEmail = google_service_account.worker.email
          subnetwork          = google_compute_subnetwork.workers.self_link
          ipConfiguration     = "WORKER_IP_PRIVATE"
          machineType         = "n2d-standard-4"
          diskSizeGb          = 50
          maxWorkers          = var.max_workers
          tempLocation        = "${local.work}/temp"
          stagingLocation     = "${local.work}/staging"
        }
      }
    }))
  }
}
