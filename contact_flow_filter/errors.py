"""The errors that a user can mend. Entry points print them without a traceback."""


class ContactFlowError(Exception):
    """Bad input. The message names the cause and the remedy."""


class SettingsError(ContactFlowError):
    """A parameter or a parameter file is wrong."""


class RobotError(ContactFlowError):
    """The URDF or one of its meshes is unusable."""


class RecordingError(ContactFlowError):
    """A bag cannot be read, or lacks what is needed."""


class ModelError(ContactFlowError):
    """A flow model, a checkpoint or a calibration is unusable, or belongs to another arm."""
