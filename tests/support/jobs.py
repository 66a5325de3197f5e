from tflite_gate import gate
from tflite_gate.model.files import StoredModel
from tflite_gate.project.config import Project
from tflite_gate.project.job import Job
from tflite_gate.project.selection import Request
from tflite_gate.project.settings import Settings


def all_jobs():
    return gate.select(Request()).jobs


def job_of(path):
    """The job that a command would make of this file, with the current folder's config."""
    (job,) = gate.select(Request([str(path)])).jobs
    return job


def job_holding(content, folder=".", **settings):
    """A job for a model that lies in no file."""
    project = Project(str(folder))
    path = project.absolute("model.tflite")
    return Job(path, path, project, Settings(**settings), project.root, loaded=StoredModel(memoryview(content)))
