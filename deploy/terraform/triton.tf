data "google_project" "this" {}

# GKE takes an internal load balancer's address from the cluster's subnet.
resource "google_compute_address" "triton" {
  count        = var.triton ? 1 : 0
  name         = "deepsift-triton"
  address_type = "INTERNAL"
  subnetwork   = google_compute_subnetwork.triton[0].id
}

resource "google_compute_subnetwork" "triton" {
  count                    = var.triton ? 1 : 0
  name                     = "deepsift-triton"
  network                  = google_compute_network.deepsift.id
  ip_cidr_range            = "10.21.0.0/24"
  private_ip_google_access = true
}

resource "google_service_account" "nodes" {
  count      = var.triton ? 1 : 0
  account_id = "deepsift-nodes"
  depends_on = [google_project_service.apis]
}

resource "google_project_iam_member" "nodes" {
  count   = var.triton ? 1 : 0
  project = var.project
  role    = "roles/container.defaultNodeServiceAccount"
  member  = google_service_account.nodes[0].member
}

resource "google_container_cluster" "triton" {
  count               = var.triton ? 1 : 0
  name                = "deepsift"
  location            = var.region
  enable_autopilot    = true
  deletion_protection = false
  network             = google_compute_network.deepsift.id
  subnetwork          = google_compute_subnetwork.triton[0].id

  private_cluster_config {
    enable_private_nodes = true
  }
  # The control plane has no IP address: only IAM principals reach it, through Google's front end.
  control_plane_endpoints_config {
    dns_endpoint_config {
      allow_external_traffic = true
    }
    ip_endpoints_config {
      enabled = false
    }
  }
  cluster_autoscaling {
    auto_provisioning_defaults {
      service_account = google_service_account.nodes[0].email
    }
  }
}

resource "google_storage_bucket_iam_member" "triton_reads_models" {
  for_each   = toset(var.triton ? ["roles/storage.objectViewer", "roles/storage.legacyBucketReader"] : [])
  bucket     = google_storage_bucket.release.name
  role       = each.key
  member     = "principal://iam.googleapis.com/projects/${data.google_project.this.number}/locations/global/workloadIdentityPools/${var.project}.svc.id.goog/subject/ns/default/sa/triton"
  depends_on = [google_container_cluster.triton]
}

# Outbound only, and for the cluster alone: its nodes pull NVIDIA's image.
resource "google_compute_router" "triton" {
  count   = var.triton ? 1 : 0
  name    = "deepsift"
  network = google_compute_network.deepsift.id
}

resource "google_compute_router_nat" "triton" {
  count                              = var.triton ? 1 : 0
  name                               = "deepsift"
  router                             = google_compute_router.triton[0].name
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "LIST_OF_SUBNETWORKS"
  subnetwork {
    name                    = google_compute_subnetwork.triton[0].id
    source_ip_ranges_to_nat = ["PRIMARY_IP_RANGE"]
  }
}
